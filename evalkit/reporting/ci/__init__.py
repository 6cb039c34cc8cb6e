"""What CI systems read: annotations, JUnit and Markdown."""
