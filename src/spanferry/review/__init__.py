"""Human review of low-confidence spans: the queues, the server and the decision store."""
