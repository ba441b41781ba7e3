"""The recorder's one lock. With no second there is no order to get wrong, and a fork has only this one to take."""

import os
import threading

# Reentrant, since a signal handler or a finalizer may record while it is held. No call to the agent's code holds it.
lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
