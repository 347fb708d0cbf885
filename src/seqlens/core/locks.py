"""Locks that several packages must share."""

import threading

# While transformers builds a model, it patches its own classes and torch's initialisers for the whole process. Two such
# calls that overlap leave the patches in place for good, and a network that is built meanwhile is not initialised.
model_building = threading.RLock()
