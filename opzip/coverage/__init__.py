"""What a set of archives covers, and which simulated faults it catches."""
