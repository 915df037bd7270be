"""Runs a command in this process's console, and acts as a person at its keyboard.

Each argument before `--` is a key or a line to type, once the file `ready` exists.
"""

import os
import signal
import subprocess
import sys
import time

import win32api
import win32console

EVENTS = {"Ctrl-C": signal.CTRL_C_EVENT, "Ctrl-Break": signal.CTRL_BREAK_EVENT}


def press(character):
    key = win32console.PyINPUT_RECORDType(win32console.KEY_EVENT)
    key.Char, key.KeyDown, key.RepeatCount = character, True, 1
    key.VirtualKeyCode = 13 if character == "\r" else 0
    return key


split = sys.argv.index("--")
# A console that a service has made ignores Ctrl-C, and its children would inherit that.
win32api.SetConsoleCtrlHandler(None, False)
command = subprocess.Popen(sys.argv[split + 1 :], stdout=sys.stdout, stderr=sys.stderr)
for number in (signal.SIGINT, signal.SIGBREAK):
    signal.signal(number, lambda *_: None)
while not os.path.exists("ready") and command.poll() is None:
    time.sleep(0.05)
with open("CONIN$", "rb+", buffering=0) as keys:
    import msvcrt

    keyboard = win32console.PyConsoleScreenBufferType(msvcrt.get_osfhandle(keys.fileno()))
    for typed in sys.argv[1:split]:
        if typed in EVENTS:
            os.kill(0, EVENTS[typed])
        else:
            keyboard.WriteConsoleInput([*map(press, f"{typed}\r")])
    print(f"exit {command.wait(60):x}")
