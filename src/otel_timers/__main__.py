import sys

from otel_timers.cli import main

sys.exit(main())
