"""What the end-to-end tests share: servers, raw clients, clocks and views of the host."""
