"""Messages between the coordinator and a party, and the pseudorandom streams that mask them."""
