import io
import os
import tempfile
import unittest
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from hours.cli import main

LOG = """\
# March
2025-03-03 1h30m acme/site Fix the menu
2025-03-03 09:00-09:20 acme/site

2025-03-10 2h globex Workshop, part one
2025-02-28 45m acme Call
"""


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.log, self.ini = Path(folder.name, "hours.txt"), Path(folder.name, "hours.ini")
        self.log.write_text(LOG)
        self.today = "2025-03-12"

    def call(self, *argv):
        out, err = io.StringIO(), io.StringIO()
        with mock.patch.dict(os.environ, HOURS_TODAY=self.today), redirect_stdout(out), redirect_stderr(err):
            status = main(["--log", str(self.log), *argv])
        return status, out.getvalue(), err.getvalue()

    def output(self, *argv):
        status, out, err = self.call(*argv)
        self.assertEqual(status, 0, err)
        return out

    def rows(self, *argv):
        return self.output(*argv, "--format", "csv").splitlines()[1:]

    def refusal(self, *argv):
        status, out, err = self.call(*argv)
        self.assertEqual((status, out, err[:7]), (1, "", "hours: "))
        return err


class HoursTest(Case):
    def test_add_keeps_what_was_there(self):
        self.assertEqual(self.output("add", "1.5h", "Acme", "Plan", "it"), "added 2025-03-12 1h30m acme Plan it\n")
        self.assertEqual(self.log.read_text(), LOG + "2025-03-12 1h30m acme Plan it\n")

    def test_a_report_has_a_total(self):
        self.assertEqual(
            self.output("report").splitlines(),
            ["project     time", "acme/site  1h50m", "globex        2h", "total      3h50m"],
        )

    def test_periods(self):
        self.assertEqual(self.rows("list", "last-month"), ["2025-02-28,45m,acme,Call"])
        self.assertEqual(self.rows("report", "last-week"), ["acme/site,1h50m"])
        self.assertEqual(self.rows("report", "2025-02-28..2025-03-03", "--by", "client"), ["acme,2h35m"])

    def test_a_project_includes_its_parts(self):
        self.assertEqual(self.rows("report", "all", "--project", "acme"), ["acme,45m", "acme/site,1h50m"])

    def test_an_invoice_rounds_each_day_up(self):
        self.ini.write_text("[hours]\nround_to = 15m\n[rates]\nacme = 90\nglobex = 72.50\n")
        self.assertEqual(self.rows("invoice"), ["acme/site,2h,90.00,180.00", "globex,2h,72.50,145.00"])

    def test_mistakes_are_explained(self):
        self.assertIn("no rate", self.refusal("invoice"))
        self.ini.write_text("[hours]\nrounding = 15m\n")
        self.assertIn("rounding", self.refusal("invoice"))
        self.log.write_text(LOG + "2025-03-11 soon acme\n")
        self.assertIn("line 7", self.refusal("list"))
