__version__ = "0.1.0"
TIMER_FORMAT_VERSION = "0.1.0"
