import sys

from hours.cli import main

sys.exit(main(sys.argv[1:]))
