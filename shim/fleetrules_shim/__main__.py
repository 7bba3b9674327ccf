import sys

from fleetrules_shim.cli.main import main

sys.exit(main())
