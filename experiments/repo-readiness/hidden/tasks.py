"""One class for each task. They use only the command line, so any design that behaves as asked passes."""

import json

from existing import LOG, Case


class January(Case):
    def test_last_month_is_december(self):
        self.log.write_text("2024-11-30 1h a\n2024-12-01 1h b\n2024-12-31 1h c\n2025-01-01 1h d\n2025-12-05 1h e\n")
        for self.today in ("2025-01-01", "2025-01-31"):
            self.assertEqual(self.rows("report", "last-month"), ["b,1h", "c,1h"])

    def test_from_the_end_of_a_longer_month(self):
        self.today = "2025-03-31"
        self.assertEqual(self.rows("report", "last-month"), ["acme,45m"])


class DecimalHours(Case):
    def test_the_nearest_minute(self):
        cases = {"4.1h": "4h06m", "0.33h": "20m", "0.34h": "20m", "0.175h": "11m", "1.025h": "1h02m", "2h": "2h"}
        for given, expected in cases.items():
            self.assertEqual(self.output("add", given, "acme").split()[2], expected, given)

    def test_no_time_is_still_refused(self):
        self.refusal("add", "0.001h", "acme")


class NewYearWeek(Case):
    def test_a_week_belongs_to_its_iso_year(self):
        self.log.write_text("2021-01-03 1h a\n2024-01-02 2h a\n2024-12-30 3h a\n2025-01-02 4h a\n")
        self.assertEqual(self.rows("report", "all", "--by", "week"), ["2020-W53,1h", "2024-W01,2h", "2025-W01,7h"])


class SimilarNames(Case):
    def setUp(self):
        super().setUp()
        self.log.write_text("2025-03-03 1h acme/site/search\n2025-03-03 2h acme/sitemap\n2025-03-03 3h acme-labs\n")
        self.ini.write_text("[rates]\nacme = 10\nacme/site = 20\n")

    def test_selection(self):
        self.assertEqual(self.rows("report", "--project", "acme"), ["acme/site/search,1h", "acme/sitemap,2h"])
        self.assertEqual(self.rows("report", "--project", "acme/site"), ["acme/site/search,1h"])

    def test_rates(self):
        self.assertEqual(
            self.rows("invoice", "--project", "acme"),
            ["acme/site/search,1h,20.00,20.00", "acme/sitemap,2h,10.00,20.00"],
        )
        self.assertIn("acme-labs", self.refusal("invoice"))


class LostEntry(Case):
    def test_after_a_line_with_no_ending(self):
        for last in ("2025-03-03 1h acme Call", "# March"):
            self.log.write_text(last)
            self.output("add", "2h", "globex")
            self.assertEqual(self.log.read_text(), f"{last}\n2025-03-12 2h globex\n")

    def test_a_new_log_starts_with_the_entry(self):
        self.log.unlink()
        self.output("add", "2h", "globex")
        self.assertEqual(self.log.read_text(), "2025-03-12 2h globex\n")

    def test_a_note_of_two_lines_is_refused(self):
        for note in ("one\ntwo", "one\rtwo"):
            self.refusal("add", "2h", "globex", note)
            self.assertEqual(self.log.read_text(), LOG)


class Quarters(Case):
    def setUp(self):
        super().setUp()
        self.log.write_text("2024-09-30 1h a\n2024-10-01 1h b\n2024-12-31 1h c\n2025-01-01 1h d\n2025-04-01 1h e\n")

    def test_by_number(self):
        self.assertEqual(self.rows("report", "2024-Q4"), ["b,1h", "c,1h"])
        self.refusal("report", "2024-Q0")
        self.refusal("report", "2024-Q5")

    def test_by_name(self):
        self.today = "2025-03-31"
        self.assertEqual(self.rows("report", "this-quarter"), ["d,1h"])
        self.assertEqual(self.rows("report", "last-quarter"), ["b,1h", "c,1h"])

    def test_as_a_group(self):
        self.assertEqual(
            self.rows("report", "all", "--by", "quarter"), ["2024-Q3,1h", "2024-Q4,2h", "2025-Q1,1h", "2025-Q2,1h"]
        )


class Json(Case):
    def parsed(self, *argv):
        return json.loads(self.output(*argv, "--format", "json"))

    def test_list(self):
        self.assertEqual(
            self.parsed("list", "2025-02"), [{"day": "2025-02-28", "time": 45, "project": "acme", "note": "Call"}]
        )

    def test_report(self):
        self.assertEqual(
            self.parsed("report", "--by", "client"),
            [{"client": "acme", "time": 110}, {"client": "globex", "time": 120}],
        )
        self.assertEqual(self.parsed("report", "2020-01"), [])

    def test_invoice(self):
        self.ini.write_text("[rates]\nglobex = 72.50\n")
        self.assertEqual(
            self.parsed("invoice", "--project", "globex"),
            [{"project": "globex", "time": 120, "rate": 7250, "EUR": 14500}],
        )


class Undo(Case):
    def test_only_the_last_entry_goes(self):
        before, after = b"# March\r\n2025-03-10  90m  Acme\r\n", b"\r\n  # the end"
        self.log.write_bytes(before + b"2025-03-03 1.5h Globex Call\r\n" + after)
        self.assertEqual(self.output("undo"), "removed 2025-03-03 1h30m globex Call\n")
        self.assertEqual(self.log.read_bytes(), before + after)

    def test_the_same_entry_twice(self):
        self.log.write_text("2025-03-03 1h a\n# again\n2025-03-03 1h a\n")
        self.output("undo")
        self.assertEqual(self.log.read_text(), "2025-03-03 1h a\n# again\n")

    def test_nothing_to_undo(self):
        self.log.write_text("# March\n")
        self.refusal("undo")
        self.assertEqual(self.log.read_text(), "# March\n")
        self.log.unlink()
        self.refusal("undo")


class Gaps(Case):
    def setUp(self):
        super().setUp()
        self.log.write_text("2025-03-06 5h a\n2025-03-06 3h b\n2025-03-08 1h a\n2025-03-10 6h30m a\n2025-03-11 9h a\n")

    def test_from_the_first_entry_until_today(self):
        expected = ["day,time,missing", "2025-03-07,0m,8h", "2025-03-10,6h30m,1h30m", "2025-03-12,0m,8h"]
        for period in ((), ("all",)):
            self.assertEqual(self.output("gaps", *period, "--format", "csv").splitlines(), expected)

    def test_a_period_that_starts_and_ends_with_no_entry(self):
        self.assertEqual(self.rows("gaps", "2025-03-07..2025-03-09"), ["2025-03-07,0m,8h"])

    def test_settings(self):
        self.ini.write_text("[hours]\nworkday = 6h30m\nholidays = 2025-01-01, 2025-03-07\n")
        self.assertEqual(self.rows("gaps"), ["2025-03-12,0m,6h30m"])
        self.ini.write_text("[hours]\nholidays = Easter\n")
        self.refusal("gaps")

    def test_totals(self):
        self.assertEqual(self.output("gaps").splitlines()[-1].split(), ["total", "6h30m", "17h30m"])

    def test_an_empty_log(self):
        self.log.write_text("")
        self.assertEqual(self.rows("gaps"), [])


class Unbilled(Case):
    def setUp(self):
        super().setUp()
        self.log.write_text("2025-03-03 50m acme Done!\n2025-03-03 20m! acme\n2025-03-04 09:00-10:00! admin Tax\n")

    def test_add(self):
        self.assertEqual(self.output("add", "1.5h", "acme", "Chat", "--free"), "added 2025-03-12 1h30m! acme Chat\n")
        self.assertEqual(self.log.read_text().splitlines()[-1], "2025-03-12 1h30m! acme Chat")

    def test_an_invoice_leaves_it_out_before_rounding(self):
        self.ini.write_text("[hours]\nround_to = 30m\n[rates]\nacme = 60\n")
        self.assertEqual(self.rows("invoice"), ["acme,1h,60.00,60.00"])

    def test_reports_count_it(self):
        self.assertEqual(self.rows("report"), ["acme,1h10m", "admin,1h"])
        self.assertEqual(self.rows("list", "--project", "admin"), ["2025-03-04,1h,admin,Tax"])
        self.assertEqual(self.rows("report", "--by", "billing"), ["billable,50m", "free,1h20m"])

    def test_the_mark_means_nothing_in_settings(self):
        self.ini.write_text("[hours]\nround_to = 30m!\n[rates]\nacme = 60\n")
        self.refusal("invoice")
