"""The entry point. It resets SIGINT before any slow import, so Ctrl-C prints no traceback."""

import signal

lazy from devskills.cli.main import main


def start() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    main()


if __name__ == "__main__":
    start()
