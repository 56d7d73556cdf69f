openapi: 3.0.3
info:
  title: Users
  version: '1'
paths:
  /users:
    get:
      responses:
        '200':
          description: ok
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required:
                  - id
                  - name
                  properties:
                    id:
                      type: integer
                    name:
                      type: string
                    role:
                      type: string
                      enum:
                      - admin
                    email:
                      type: string
