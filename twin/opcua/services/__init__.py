"""The service sets of OPC UA Part 4. Each handler takes a request and returns the encoded body of its response."""
