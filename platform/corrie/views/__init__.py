"""Views: named queries, versioned beside the tables. `sql.relations` expands them."""
