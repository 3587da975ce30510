"""What both a party and the coordinator need."""

import time

STARTED = time.time()  # A source file that changed after this may differ from the code that was loaded.
