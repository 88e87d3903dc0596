"""Tests that need what the test suites of real projects need from their system."""

import multiprocessing
import os
import tempfile
import unittest
from multiprocessing import shared_memory


class System(unittest.TestCase):
    def test_tmp(self):
        with tempfile.NamedTemporaryFile(dir="/tmp") as file:
            file.write(b"text")
            file.flush()
            self.assertEqual(os.path.getsize(file.name), 4)

    def test_shared_memory(self):
        memory = shared_memory.SharedMemory(create=True, size=1 << 20)
        self.addCleanup(memory.unlink)
        memory.buf[0] = 7
        attached = shared_memory.SharedMemory(memory.name)
        self.assertEqual(attached.buf[0], 7)

    def test_pool_of_processes(self):
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])

    def test_terminal(self):
        controller, terminal = os.openpty()
        self.assertTrue(os.isatty(terminal))
        os.write(controller, b"typed\n")
        self.assertEqual(os.read(terminal, 100), b"typed\n")
