"""A trusted run as the measure of others: what differs from it, and rules drawn from it."""
