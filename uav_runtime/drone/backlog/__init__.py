"""The pictures on the card that await their exact examination, from the folder, the stream and `Client.add`."""
