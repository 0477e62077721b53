"""What the names in a query stand for: tables at any ref, views, table functions and listings."""
