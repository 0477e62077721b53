"""A dataset as people look through it on a server: pages of samples, previews and thumbnails."""
