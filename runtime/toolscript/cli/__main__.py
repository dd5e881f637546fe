from toolscript.cli import main

main(prog_name="toolscript")
