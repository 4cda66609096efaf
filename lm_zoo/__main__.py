from lm_zoo.cli.main import main

main()
