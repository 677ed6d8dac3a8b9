"""The local web app: parse, call, show."""
