kind: phone
