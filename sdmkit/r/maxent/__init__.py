"""maxnet and the Java program Maxent."""
