CREATE TABLE book (title text, year int, pages int);
INSERT INTO book VALUES ('Tides', 1990, 320), ('Moss', 2004, 150), ('Iron', 2018, 410);
