from blend.cli import main

main()
