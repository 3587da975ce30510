"""The gRPC daemon: who may call it, and how a call reaches a job."""
