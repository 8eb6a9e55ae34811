"""The fork server imports this first. It only imports and forks, so it has no garbage to look for, even as it exits."""

import atexit
import gc

gc.disable()
atexit.register(gc.freeze)
