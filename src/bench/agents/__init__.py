"""The agents under test and the judge, behind one small protocol."""
