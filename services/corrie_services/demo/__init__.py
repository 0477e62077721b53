"""`corrie demo`: a tour of files, tables, training, documents and answers, on made-up samples."""
