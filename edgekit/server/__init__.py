"""The server: takes in a fleet's records, and searches them over HTTP and in a web page."""
