"""The sentences and tables that every format of a report shares."""
