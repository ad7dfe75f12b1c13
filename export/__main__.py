from edgekit_export.cli import main

main()
