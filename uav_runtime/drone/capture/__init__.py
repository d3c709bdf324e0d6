"""When and where a picture was taken. The client, `submit` and the watched folder all ask here."""
