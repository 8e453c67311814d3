module github.com/godwit/godwit/internal/kernel/_gen

go 1.26.0
