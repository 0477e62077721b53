"""Arrow Flight SQL: the way in for JDBC, ODBC and ADBC clients."""
