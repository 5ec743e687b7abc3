import asyncio
import subprocess
import sys

from rig import ROOT


async def test_the_example_adds_a_bridge_and_lists_receipts(rig):
    await rig.person("dana").token()
    [newest, *_] = rig.receipts()
    command = [sys.executable, ROOT / "sdk/python/examples/admin.py", rig.controller, rig.token_file]
    output = await asyncio.to_thread(subprocess.check_output, command, text=True)
    assert output.startswith("bridge example created\n")
    assert f"{newest['id']} allow allowed\n" in output
