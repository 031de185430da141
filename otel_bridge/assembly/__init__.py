"""This package has what all assemblers share. Nothing here touches a file, a clock or the network."""
