from pocketburst_cli.main import main

raise SystemExit(main())
