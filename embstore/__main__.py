from embstore.cli import main

main(prog_name="embstore")
