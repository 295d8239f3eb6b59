import os
import subprocess
import threading

import psutil
import pytest

from envscale.system import proc


@pytest.mark.parametrize("kernel_lists_children", [True, False])
def test_a_tree_has_every_descendant_whichever_thread_started_it(
    kernel_lists_children, monkeypatch
):
    if not kernel_lists_children:
        monkeypatch.setattr(proc, "_KERNEL_LISTS_CHILDREN", False)
    found = []

    def start_and_look():
        script = "setsid sh -c 'echo $$; exec cat' <&0; :"
        with subprocess.Popen(["sh", "-c", script], stdin=-1, stdout=-1) as shell:
            grandchild = int(shell.stdout.readline())
            below = {each.pid for each in psutil.Process(shell.pid).children(recursive=True)}
            found.extend([shell.pid, grandchild, below, proc.process_tree(shell.pid)])
            found.append(proc.process_tree())

    thread = threading.Thread(target=start_and_look)
    thread.start()
    thread.join()
    child, grandchild, below, tree, own = found
    assert grandchild in below and tree[0] == child and set(tree[1:]) == below
    assert own[0] == os.getpid() and set(tree) < set(own)
    assert proc.process_tree(child) == [child]  # it has ended
