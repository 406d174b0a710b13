"""`--mode rpc`: commands on standard input and events on standard output, one JSON object a line."""
