"""`--mode acp`: the Agent Client Protocol, for editors. Only this package imports its SDK."""
