"""What a node holds, and which nodes a target takes."""
