"""What can be done with a policy: evaluate, record, audit, compare and export."""
