"""One module per subcommand. Each imports its work only when it runs, so help is instant."""
