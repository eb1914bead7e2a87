"""Jobs and commands that wire, load and save. They compute nothing themselves."""
