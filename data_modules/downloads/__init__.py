"""Fetching the public data sets. A plan needs no network; `fetch` carries it out."""
