# From the root of a clone: docker build -f examples/Dockerfile -t waybill .
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/waybill ./cmd/waybill

# Alpine has the public CA certificates, and the cat and tar that copy a token or a backup out.
FROM alpine:3.22
RUN install -d -m 0700 -o 65532 -g 65532 /var/lib/waybill
COPY --from=build /out/waybill /usr/local/bin/waybill
USER 65532:65532
ENV WAYBILL_DATA_DIR=/var/lib/waybill
EXPOSE 8420 8421
ENTRYPOINT ["waybill"]
