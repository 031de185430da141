"""Start and end events with parent ids, as the Abstractions framework and buses shaped like it emit them."""
