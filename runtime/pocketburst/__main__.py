from pocketburst.cli.main import main

raise SystemExit(main())
